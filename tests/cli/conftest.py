from tests.job_fixtures import old_output, resample, sparkimb, working_directory  # noqa: F401
