"""spark-submit --py-files sparkimb.zip jobs/resample.py --config conf/smote.toml"""

import sys

from sparkimb.cli.main import run_command

if __name__ == "__main__":
    run_command(["resample", *sys.argv[1:]])
