"""Finding what there is to judge in a repository: its files, charts and kustomizations."""
