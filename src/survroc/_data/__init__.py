"""The boundary: users' columns become checked arrays in time order."""
