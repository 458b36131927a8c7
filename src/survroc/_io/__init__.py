"""Files in and out: tables and marker matrices as they come, and text and frames to read."""
