"""What a site's jobs held, wasted, waited and cost."""
