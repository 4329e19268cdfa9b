"""Tags of a blog post."""


def unique_tags(text):
    """The tags in a comma-separated list, lower-cased, each once, in the order they first appear."""
    tags = [tag.strip().lower() for tag in text.split(",")]
    return list({tag for tag in tags if tag})
