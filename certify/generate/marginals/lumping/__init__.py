"""The search for the rule `lumping` of marginals."""
