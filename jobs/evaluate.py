"""spark-submit --py-files sparkimb.zip jobs/evaluate.py --input scored.parquet"""

import sys

from sparkimb.cli.main import run_command

if __name__ == "__main__":
    run_command(["evaluate", *sys.argv[1:]])
