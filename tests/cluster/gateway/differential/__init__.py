"""The requests that test_differential.py sends, and the means to send and compare them."""
