"""What models read: submission fields, script images and job history."""
