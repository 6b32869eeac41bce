"""What users add as files: plugins, skills and personas."""
