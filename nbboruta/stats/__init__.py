"""Statistical functions of arrays. They use no type from the other packages."""
