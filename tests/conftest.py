import os
import signal

# Otherwise a result would depend on which kernels earlier tests have compiled.
os.environ["CERTIFY_COMPILE_ALL"] = "1"
# A shell starts a background job deaf to Ctrl-C, and some tests would then run to their time limits.
signal.signal(signal.SIGINT, signal.default_int_handler)
