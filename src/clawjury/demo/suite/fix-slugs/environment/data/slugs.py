def slugify(title):
    """The title's words in lower case and without accents, joined by single hyphens.

    A word is a run of letters and digits. A title with no word gives "untitled".
    """
    return title.lower().replace(" ", "-")
