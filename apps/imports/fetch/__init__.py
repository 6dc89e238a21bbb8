"""From an address to the skills that stand there. Nothing here touches the database."""
