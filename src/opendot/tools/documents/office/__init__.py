"""The zip and XML that Office files are made of, and the text of documents and slides."""
