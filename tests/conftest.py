import os

# Otherwise a result would depend on which kernels earlier tests have compiled.
os.environ["CERTIFY_COMPILE_ALL"] = "1"
