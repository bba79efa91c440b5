from keepwarm import KeepwarmWarning


def keepwarms(caught):
    """The collector may add a ResourceWarning for an earlier test's object at any time."""
    return [warning for warning in caught if issubclass(warning.category, KeepwarmWarning)]
