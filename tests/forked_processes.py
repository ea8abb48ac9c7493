"""Start kernels and Dask workers from a fork server, so that the libraries are imported only once.

Each kernel is a new process with its own namespace, and imports nbboruta itself. The browser tests
cover kernels that start from a new interpreter.
"""

import gc
import multiprocessing
import os
import runpy
import sys
from contextlib import contextmanager
from multiprocessing import forkserver

from jupyter_client import AsyncKernelManager, KernelManager
from jupyter_client.provisioning import LocalProvisioner
from nbclient import NotebookClient

PRELOADED_MODULES = [
    __name__,
    "ipykernel.kernelapp",
    "jinja2",
    "lightgbm",
    "matplotlib.figure",
    "pandas",
    "scipy.stats",
    "sklearn.ensemble",
    "sklearn.feature_selection",
]


def start_fork_server():
    multiprocessing.set_forkserver_preload(PRELOADED_MODULES)
    forkserver.ensure_running()


def run_kernel(arguments, directory, environment):
    import matplotlib as mpl

    gc.freeze()  # a collection would copy the memory pages of the preloaded modules
    os.setsid()  # the manager signals the kernel's process group
    os.chdir(directory)
    os.environ.update(environment)
    # The kernel sets MPLBACKEND, which the preloaded matplotlib has already read.
    mpl.rcParams["backend"] = "module://matplotlib_inline.backend_inline"
    sys.argv[1:] = arguments
    runpy.run_module("ipykernel_launcher", run_name="__main__")


class ForkServerProvisioner(LocalProvisioner):
    async def launch_kernel(self, cmd, cwd=None, env=(), **kwargs):
        start_fork_server()
        arguments = cmd[cmd.index("-f") :]
        self.process = multiprocessing.get_context("forkserver").Process(
            target=run_kernel, args=(arguments, cwd or os.getcwd(), dict(env))
        )
        self.process.start()
        self.pid = self.pgid = self.process.pid
        return self.connection_info

    async def poll(self):
        return self.process.exitcode if self.process else 0

    async def wait(self):
        self.process.join()
        exit_code, self.process = self.process.exitcode, None
        return exit_code


def create_kernel_manager(manager_type):
    manager = manager_type()
    manager.provisioner = ForkServerProvisioner(kernel_spec=manager.kernel_spec, parent=manager)
    return manager


def execute_notebook(notebook, directory):
    """Execute `notebook` in place, in a new kernel whose working directory is `directory`."""
    client = NotebookClient(
        notebook,
        km=create_kernel_manager(AsyncKernelManager),
        resources={"metadata": {"path": directory}},
        shutdown_kernel="immediate",
    )
    client.execute(cleanup_kc=True)


@contextmanager
def start_kernel():
    """Yield the manager and a blocking client of a new kernel."""
    manager = create_kernel_manager(KernelManager)
    manager.start_kernel()
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready()
        yield manager, client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
