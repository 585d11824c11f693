"""Makes phantoms: synthetic chest radiographs with exact masks, projected from 3D shapes."""
