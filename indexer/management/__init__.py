"""Services that list, edit and delete collections, images and access keys."""
