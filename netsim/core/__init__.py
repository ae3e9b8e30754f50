"""Errors, the kernel decorator and random draws."""
