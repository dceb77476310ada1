"""An S3 server (SeaweedFS) and PostgreSQL, as child processes that listen on loopback only."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pg8000.native
from pyarrow.fs import S3FileSystem

LOOPBACK = "127.0.0.1"
S3_BUCKET = "bucket"
S3_REGION = "us-east-1"
S3_ACCESS_KEY = "test-access-key"
S3_SECRET_KEY = "test-secret-key"
POSTGRES_USER = "tester"
POSTGRES_PASSWORD = "test-database-password"
_STARTUP_TIMEOUT_SECONDS = 180


def find_free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [server_socket.getsockname()[1] for server_socket in sockets]


def find_program(name):
    """Search the directories that scripts/install-lake searches."""
    directories = [*Path("/usr/lib/postgresql").glob("*/bin"), *os.get_exec_path()]
    directories.append(Path(sys.prefix, "servers", "bin"))
    if program := shutil.which(name, path=os.pathsep.join(map(str, directories))):
        return program
    raise FileNotFoundError(f"{name} is not installed. Run scripts/test --lake.")


@contextmanager
def run_server(command, directory, check_ready, stop_signal, **popen_options):
    """Run `command` for the block, which starts once `check_ready` no longer raises."""
    log_path = directory / "server.log"
    with log_path.open("wb") as log:
        process = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log, **popen_options)
    try:
        deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
        while True:
            try:
                check_ready()
                break
            except (OSError, pg8000.native.Error) as error:
                if process.poll() is not None or time.monotonic() > deadline:
                    message = f"{command[0]} did not start:\n{log_path.read_text()[-4000:]}"
                    raise RuntimeError(message) from error
                time.sleep(0.2)
        yield
    finally:
        process.send_signal(stop_signal)
        process.wait()


def create_s3_filesystem(port):
    return S3FileSystem(
        access_key=S3_ACCESS_KEY,
        secret_key=S3_SECRET_KEY,
        region=S3_REGION,
        scheme="http",
        endpoint_override=f"{LOOPBACK}:{port}",
        allow_bucket_creation=True,
    )


@contextmanager
def run_s3_server(port, directory):
    """Serve S3_BUCKET on `port`. The server checks request signatures."""
    credentials = [{"accessKey": S3_ACCESS_KEY, "secretKey": S3_SECRET_KEY}]
    actions = ["Admin", "Read", "Write", "List", "Tagging"]
    identity = {"name": "tester", "credentials": credentials, "actions": actions}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    port_flags = ["s3.port.grpc"] + [
        f"{service}.{flag}"
        for service in ("master", "volume", "filer")
        for flag in ("port", "port.grpc")
    ]
    internal_ports = [free for free in find_free_ports(len(port_flags) + 1) if free != port]
    flags = {
        "dir": directory,
        "ip": LOOPBACK,
        "ip.bind": LOOPBACK,
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 100,
        "volume.minFreeSpace": "100MiB",
        "s3": "true",
        "s3.config": directory / "s3.json",
        "s3.ip.bind": LOOPBACK,
        "s3.port": port,
        "s3.port.iceberg": 0,
        **dict(zip(port_flags, internal_ports, strict=False)),
    }

    def check_ready():
        socket.create_connection((LOOPBACK, port)).close()
        filesystem = create_s3_filesystem(port)
        filesystem.create_dir(S3_BUCKET)
        with filesystem.open_output_stream(f"{S3_BUCKET}/ready") as stream:
            stream.write(b"ready")

    command = [find_program("weed"), "server", *(f"-{key}={flags[key]}" for key in flags)]
    with run_server(command, directory, check_ready, signal.SIGKILL):
        yield


def connect_to_postgres(port):
    return pg8000.native.Connection(
        POSTGRES_USER, host=LOOPBACK, port=port, database="postgres", password=POSTGRES_PASSWORD
    )


@contextmanager
def run_postgres(port):
    # PostgreSQL refuses to run as root, and pytest's directories are private to their owner.
    user = "nobody" if os.geteuid() == 0 else None
    initdb = Path(find_program("initdb")).resolve()
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        directory = Path(name)
        (directory / "password").write_text(POSTGRES_PASSWORD)
        if user:
            shutil.chown(directory, user)
            shutil.chown(directory / "password", user)
        options = f"-D data -U {POSTGRES_USER} --pwfile=password -A scram-sha-256 -E UTF8"
        command = [initdb, *options.split(), "--no-locale", "--no-sync"]
        subprocess.run(command, cwd=directory, user=user, check=True)
        options = f"-D data -h {LOOPBACK} -p {port} --fsync=off --unix_socket_directories="
        with run_server(
            [initdb.with_name("postgres"), *options.split()],
            directory,
            lambda: connect_to_postgres(port).close(),
            signal.SIGQUIT,
            user=user,
        ):
            yield
