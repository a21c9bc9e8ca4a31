"""The trial of where ebpH looks: logins, users' services, the first day and bulk damage."""
