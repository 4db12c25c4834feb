"""The stage, where an install works on copies of the user's files, and the commit that puts them in place."""
