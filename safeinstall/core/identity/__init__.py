"""Who is this? A package is named by where it came from, and that name decides its grants."""
