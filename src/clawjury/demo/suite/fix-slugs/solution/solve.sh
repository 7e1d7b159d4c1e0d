cat > slugs.py <<'PYTHON'
import re
import unicodedata


def slugify(title):
    plain = "".join(c for c in unicodedata.normalize("NFKD", title) if not unicodedata.combining(c))
    return "-".join(re.findall(r"[^\W_]+", plain.lower())) or "untitled"
PYTHON
