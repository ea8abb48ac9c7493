"""The definition of the options, and their validation, flag syntax and documentation."""
