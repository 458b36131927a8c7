"""References that share no code with the library: brute-force sums and frozen R values."""
