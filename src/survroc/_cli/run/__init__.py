"""What each command does, imported only once its options have passed their checks."""
