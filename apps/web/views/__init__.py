"""The pages. A view reads a form, calls an action or a selector, and renders the result."""
