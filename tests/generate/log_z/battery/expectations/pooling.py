SIZES = (0, 2, 4, 40)
GAPS = {"many_states": (1e-9, 1e-9)}
