"""The process and its machine: the choice of backend, the hardware, and safe writing of files. Private."""
