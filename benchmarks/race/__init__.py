"""Times training to an accurate model beside MONAI, smp and nnU-Net."""
