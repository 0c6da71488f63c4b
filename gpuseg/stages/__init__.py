"""The steps that methods are made of. Each is written once, against a backend, and trusts its inputs."""
