"""What Trimtab is measured against."""
