"""Stored data of earlier formats, read as if it were of the present one."""
