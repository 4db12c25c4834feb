"""All that containment depends on, apart from each package manager's seam. See docs/architecture.md."""
