"""What the compiled back ends share."""
