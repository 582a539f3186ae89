"""The GPU check: ``python -m tests.gpu.check FOLDER``. It needs no network."""
