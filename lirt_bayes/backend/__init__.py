"""Addresses, generated code and other libraries' private interfaces, and nothing about items."""
