"""Look up samplers by the method names that jobs, chains and `compare` accept."""

import sparkimb
from sparkimb.errors import resolve_alias
from sparkimb.sampling.base import Sampler


def get_sampler_classes() -> dict[str, type[Sampler]]:
    """Return every public sampler class except `SamplerChain`, keyed by `method`."""
    lazy_imports = sparkimb._LAZY_IMPORTS.items()
    public_classes = (
        getattr(sparkimb, name) for name, module in lazy_imports if module.startswith("sampling.")
    )
    samplers = (cls for cls in public_classes if issubclass(cls, Sampler))
    return {cls.method: cls for cls in samplers if cls is not sparkimb.SamplerChain}


def get_sampler_class(name: str) -> type[Sampler]:
    """Return the class with this method name, class name or alias, in any case or hyphenation."""
    sampler_classes = get_sampler_classes()
    spellings = {method: [cls.__name__, *cls.aliases] for method, cls in sampler_classes.items()}
    return sampler_classes[resolve_alias(name, spellings, "method")]
