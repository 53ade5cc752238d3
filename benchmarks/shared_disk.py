"""What sentlm asks of a shared disk, and the memory of a worker in a very large sweep.

Method: the store is reached through a FUSE mount that counts every request of the kernel, as a file server would see
them. Names that exist are cached for 30 seconds, as NFS caches a folder's. A listing counts once for each 85 names,
which is what one reply holds. Each command gets a fresh mount, so nothing is cached from before. The 100,000 runs were
done by two real workers, and `status` is the first command after them. A worker's count is over 5,000 runs that do
nothing, its start included, while the pool that started it is stopped. Its memory is its peak over its first 5,000
runs of a million.

It needs `pip install fusepy`, libfuse 2 and the right to mount. The follower's row needs a Slurm that answers.
"""

import contextlib
import mmap
import os
import re
import shutil
import struct
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks.measure import HERE, folder, report, timed

RUNS = 100_000
WORKER_RUNS = 5_000
_NAMES_A_REPLY = 85
_STATUS = ("st_ino", "st_mode", "st_nlink", "st_uid", "st_gid", "st_size", "st_atime", "st_mtime", "st_ctime")


def serve(real, mount, counter):
    """Show the folder `real` at `mount`, and keep the number of requests in the file `counter`."""
    import fuse

    with open(counter, "r+b") as stream:
        total = mmap.mmap(stream.fileno(), 8)

    def count(requests):
        struct.pack_into("q", total, 0, struct.unpack("q", total)[0] + requests)

    class Counting(fuse.Operations):
        getxattr = listxattr = None

        def __call__(self, operation, path, *arguments):
            # The library answers these four requests by calling `getattr` as well, and that call is counted.
            count(operation not in ("create", "link", "symlink", "mkdir"))
            return super().__call__(operation, real + path, *arguments)

        def getattr(self, path, handle=None):
            status = os.lstat(path)
            return {name: getattr(status, name) for name in _STATUS}

        def readdir(self, path, handle):
            entries = [(each.name, {"st_ino": each.inode()}, 0) for each in os.scandir(path)]
            count(len(entries) // _NAMES_A_REPLY)
            return entries

        def create(self, path, mode):
            return os.open(path, os.O_RDWR | os.O_CREAT, mode)

        def read(self, path, size, offset, handle):
            return os.pread(handle, size, offset)

        def write(self, path, content, offset, handle):
            return os.pwrite(handle, content, offset)

        def release(self, path, handle):
            os.close(handle)

        def truncate(self, path, length, handle=None):
            os.truncate(path, length)

        def symlink(self, path, text):
            os.symlink(text, path)

        def link(self, path, source):
            os.link(real + source, path)

        def rename(self, path, new):
            os.rename(path, real + new)

        open, readlink, unlink, mkdir, rmdir = os.open, os.readlink, os.unlink, os.mkdir, os.rmdir
        chmod, utimens = os.chmod, os.utime

    fuse.FUSE(Counting(), mount, foreground=True, nothreads=True, use_ino=True, hard_remove=True, entry_timeout=30)


@contextlib.contextmanager
def counted(here):
    """Gives the store's path through the mount, and a function that says how many requests there have been."""
    mount, counter = here.path / "mount", here.path / "counter"
    here.store.mkdir(exist_ok=True)
    mount.mkdir(exist_ok=True)
    counter.write_bytes(bytes(8))
    command = [sys.executable, "-m", "benchmarks.shared_disk", here.store, mount, counter]
    with subprocess.Popen(command, cwd=HERE.parent) as server:
        try:
            while not os.path.ismount(mount):
                if server.poll() is not None:
                    raise SystemExit("could not mount: this benchmark needs fusepy, libfuse 2 and /dev/fuse")
                time.sleep(0.05)
            yield mount, lambda: struct.unpack("q", counter.read_bytes())[0]
        finally:
            server.terminate()


def requests_of(here, *arguments):
    with counted(here) as (store, requests):
        timed([sys.executable, "-m", "sentlm", *arguments, "--store", store], here.path)
        return requests()


def requests_of_a_follower(here):
    """It is started by hand, as its job would start it, for a launch on Slurm that finds everything done."""
    here.write("profile.yaml", {"time_minutes": 10})
    here.sentlm("run", "sweep", "--cluster", "profile")
    with counted(here) as (store, requests):
        [code] = store.glob("code/*/sentlm.zip")
        timed([sys.executable, code, store, "sweep", "follow", 0], here.path, env={"SLURM_JOB_ID": "1"})
        return requests()


@contextlib.contextmanager
def lone_worker(here, store):
    """Gives the one worker of a local launch, whose pool is stopped meanwhile."""
    command = [sys.executable, "-m", "sentlm", "run", "sweep", "--workers", "1", "--store", store]
    with psutil.Popen(command, cwd=here.path, stderr=subprocess.DEVNULL) as pool:
        while not list(here.store.glob("logs/*")):
            assert pool.poll() is None
            time.sleep(0.01)
        pool.suspend()
        try:
            yield pool.children()[0]
        finally:
            pool.terminate()
            pool.resume()


def requests_of_a_worker():
    with folder() as here:
        here.grid(WORKER_RUNS)
        with counted(here) as (store, requests), lone_worker(here, store) as worker:
            before = requests()
            while worker.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
            assert len(here.records()) == WORKER_RUNS
            return requests() - before


def megabytes_of_a_worker():
    with folder() as here:
        here.grid(1_000_000)
        with lone_worker(here, here.store) as worker:
            while len(list(here.store.glob("results/*/*"))) < WORKER_RUNS:
                time.sleep(1)
            status = Path(f"/proc/{worker.pid}/status").read_text()
            return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def slurm_answers():
    return shutil.which("squeue") and subprocess.run(["squeue", "-h"], capture_output=True).returncode == 0


def main():
    report("a worker", requests_of_a_worker() / WORKER_RUNS, "operations a run", "<= 15")
    report("a worker of a million runs, peak memory", megabytes_of_a_worker(), "MB", "< 150")
    with folder() as here:
        here.grid(RUNS)
        here.sentlm("run", "sweep", "--workers", 2)
        for command in ("status", "plan", "logs"):
            requests = requests_of(here, command, "sweep")
            report(f"{command} of 100,000 finished runs", requests / RUNS, "operations a run", "<= 0.05")
        if slurm_answers():
            requests = requests_of_a_follower(here)
            report("a follower of 100,000 finished runs", requests / RUNS, "operations a run", "<= 0.05")


if __name__ == "__main__":
    serve(*sys.argv[1:]) if sys.argv[1:] else main()
