"""One file for each family of methods. Every file here is imported, and registers its own."""
