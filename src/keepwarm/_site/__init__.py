"""Goes on the path of child processes, and so holds nothing but `sitecustomize`."""
