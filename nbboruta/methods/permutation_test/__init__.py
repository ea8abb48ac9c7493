"""The permutation test behind Boruta's fast rule. docs/fast-rule.md explains it.

Every statistic is a function of the target's values, computed identically for the observed target
and for its permutations.
"""
