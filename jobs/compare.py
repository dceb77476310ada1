"""spark-submit --py-files sparkimb.zip jobs/compare.py --config conf/compare.toml"""

import sys

from sparkimb.cli.main import run_command

if __name__ == "__main__":
    run_command(["compare", *sys.argv[1:]])
