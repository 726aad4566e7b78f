"""The words that the options for files accept. Errors need them too, to tell a flag's value from prose."""

# In order of keyword. `counts` also takes a column's name, and `convention` is a key of `CONVENTIONS`.
CHOICES = {
    "comments": ("skip", "data"),
    "convention": ("ising", "energy", "binary", "qubo"),
    "counts": ("none", "first", "last"),
    "data_comments": ("skip", "data"),
    "decimal": ("point", "comma"),
    "diagonal": ("fields", "ignore"),
    "evidence_format": ("uai", "pairs", "headed"),
    "extras": ("ignore", "apply"),
    "file_format": (
        *("uai", "lg", "fg", "npz", "npy", "edges", "matrix"),
        *("mtx", "qubo", "bif", "cnf", "wcnf", "wcsp"),
    ),
    "first_row": ("heading", "data", "count"),
    "miscounts": ("refuse", "allow"),
    "order": ("listed", "sorted"),
    "pairs": ("once", "twice"),
    "repeats": ("same", "sum"),
    "table_order": ("standard", "pgmpy", "pyagrum"),
}
