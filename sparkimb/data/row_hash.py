"""SQL for hashes that differ whenever two rows' values do."""

import hashlib
from collections.abc import Callable, Iterator, Sequence

from pyspark.sql import types as T

from sparkimb.data.collation import build_collation_key_sql, get_collation

_JSON_OPTIONS = (
    "map('ignoreNullFields', 'false', 'timeZone', 'UTC', "
    "'timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS', "
    "'timestampNTZFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')"
)
FLOATING_POINT_TYPES = (T.FloatType, T.DoubleType)
_SCALAR_TYPES = (
    T.NumericType,
    T.BooleanType,
    T.BinaryType,
    T.StringType,
    T.DateType,
    T.TimestampType,
    T.TimestampNTZType,
)
#: Matched by name, because Spark 3.5 lacks these classes.
_SPATIAL_TYPES = ("GeometryType", "GeographyType")
#: `to_json` writes such a map key as its JVM object's `toString`, which may be an address.
_OPAQUE_KEY_TYPES = (T.BinaryType, T.ArrayType, T.StructType, T.MapType, T.UserDefinedType)


def is_vector(data_type: T.DataType) -> bool:
    return type(data_type).__name__ == "VectorUDT"


def iter_nested_types(data_type: T.DataType) -> Iterator[T.DataType]:
    """Yield `data_type`, then every type nested in it."""
    yield data_type
    if isinstance(data_type, T.ArrayType):
        yield from iter_nested_types(data_type.elementType)
    elif isinstance(data_type, T.MapType):
        yield from iter_nested_types(data_type.keyType)
        yield from iter_nested_types(data_type.valueType)
    elif isinstance(data_type, T.StructType):
        for field in data_type:
            yield from iter_nested_types(field.dataType)


def _has_lossless_json(data_type: T.DataType) -> bool:
    for nested in iter_nested_types(data_type):
        if type(nested).__name__ in (*_SPATIAL_TYPES, "VariantType"):
            return False
        if isinstance(nested, T.MapType) and isinstance(nested.keyType, _OPAQUE_KEY_TYPES):
            return False
    return True


def _build_variant_types_sql(value: str) -> str:
    """Return SQL for a hash of the types in a variant, which its JSON omits.

    `schema_of_variant` merges the types of an array's elements, so a variant with an array is
    traversed breadth first. Its depth is at most the number of brackets in its JSON.
    """
    text = f"to_json({value})"
    children = (
        "coalesce(try_variant_get(node, '$', 'array<variant>'), "
        "map_values(try_variant_get(node, '$', 'map<string, variant>')), array())"
    )
    node_types = "transform(state.nodes, node -> coalesce(schema_of_variant(node), 'VOID'))"
    traversal = (
        f"aggregate(sequence(0, length({text}) - length(translate({text}, '[{{', ''))), "
        f"named_struct('nodes', array({value}), 'types', 0L), "
        "(state, depth) -> if(size(state.nodes) = 0, state, named_struct("
        f"'nodes', flatten(transform(state.nodes, node -> {children})), "
        f"'types', xxhash64(state.types, {node_types}))), state -> state.types)"
    )
    schema = f"schema_of_variant({value})"
    return f"if(contains({schema}, 'ARRAY<'), {traversal}, xxhash64({schema}))"


def _build_lossless_sql(value: str, data_type: T.DataType, depth: int = 0) -> str:
    """Return the SQL `value` in a form whose JSON determines it."""
    if _has_lossless_json(data_type):
        return value
    item = f"item{depth}"
    if isinstance(data_type, T.ArrayType):
        element = _build_lossless_sql(item, data_type.elementType, depth + 1)
        return f"transform({value}, {item} -> {element})"
    if isinstance(data_type, T.MapType):
        # The field names "key" and "value" are frozen: they can be part of the hashed JSON.
        entry = T.StructType().add("key", data_type.keyType).add("value", data_type.valueType)
        element = _build_lossless_sql(item, entry, depth + 1)
        return f"transform(map_entries({value}), {item} -> {element})"
    if isinstance(data_type, T.StructType):
        members = [
            _build_lossless_sql(f"{value}.`{field.name.replace('`', '``')}`", field.dataType, depth)
            for field in data_type
        ]
    elif type(data_type).__name__ in _SPATIAL_TYPES:
        members = [f"st_srid({value})", f"st_asbinary({value})"]
    else:
        members = [value, _build_variant_types_sql(value)]
    # The field names '0', '1', ... are frozen: they are part of the hashed JSON.
    struct_arguments = ", ".join(f"'{index}', {member}" for index, member in enumerate(members))
    return f"if({value} IS NULL, NULL, named_struct({struct_arguments}))"


def _build_hash_arguments(
    field: T.StructField, build_scalar_sql: Callable[[T.StructField], str]
) -> list[str]:
    """Return `xxhash64` arguments that determine the value of `field`.

    Given the column itself, `xxhash64` skips nested nulls, ignores lengths and rejects maps.
    """
    name = field.name
    data_type = field.dataType
    if isinstance(data_type, _SCALAR_TYPES) or is_vector(data_type):
        return [build_scalar_sql(field)]
    # The field name is frozen: it is part of the hashed JSON.
    json_sql = (
        f"to_json(named_struct('{name}', {_build_lossless_sql(name, data_type)}), {_JSON_OPTIONS})"
    )
    if isinstance(data_type, T.ArrayType) and isinstance(data_type.elementType, T.NumericType):
        # `array_contains` is null if the array has a null. Only then, or if the array has the
        # arbitrary (but frozen) value -113, is the JSON hashed.
        has_no_null = f"array_contains({name}, -113Y) <=> false"
        return [f"size({name})", name, f"if({has_no_null}, NULL, {json_sql})"]
    return [json_sql]


def _build_seed_sql(salt: str) -> str:
    return f"{int.from_bytes(hashlib.sha256(salt.encode()).digest()[:7])}L"


def build_value_sql(field: T.StructField) -> str:
    """Return SQL for a value, with a string as bytes so that no collation causes a collision."""
    return f"binary({field.name})" if isinstance(field.dataType, T.StringType) else field.name


def build_equality_key_sql(field: T.StructField) -> str:
    """Return SQL whose hash identifies the class, group or category of a value.

    Under an ICU collation some equal strings have different keys: see `build_collation_key_sql`.
    `build_label_hash_sql` and `add_group_hashes` are exact under every collation.
    """
    collation = get_collation(field.dataType)
    return build_collation_key_sql(field.name, collation) if collation else build_value_sql(field)


def build_complete_hash_sql(fields: Sequence[T.StructField], salt: str) -> str:
    """Return a cheaper `build_hash_sql`, for fields with no nulls and arrays of constant length."""
    return f"xxhash64({', '.join([_build_seed_sql(salt), *map(build_value_sql, fields)])})"


def build_hash_sql(fields: Sequence[T.StructField], salt: str, *extra: str) -> str:
    """Return SQL for a 64-bit hash of `fields` and `extra`. No field name may need quoting."""
    return _build_xxhash64_sql(fields, build_value_sql, _build_seed_sql(salt), *extra)


def build_key_hash_sql(fields: Sequence[T.StructField], salt: str) -> str:
    """Return the `build_hash_sql` of each field's `build_equality_key_sql`."""
    return _build_xxhash64_sql(fields, build_equality_key_sql, _build_seed_sql(salt))


def _build_xxhash64_sql(
    fields: Sequence[T.StructField],
    build_scalar_sql: Callable[[T.StructField], str],
    *leading_arguments: str,
) -> str:
    arguments = list(leading_arguments)
    for field in fields:
        arguments += _build_hash_arguments(field, build_scalar_sql)
    # Without a bitmap of the null columns, (null, 1) and (1, null) would collide.
    for start in range(0, len(fields), 30):
        indexed_fields = enumerate(fields[start : start + 30])
        bits = [f"if({field.name} IS NULL, {1 << bit}, 0)" for bit, field in indexed_fields]
        arguments.append(" | ".join(bits))
    return f"xxhash64({', '.join(arguments)})"
