"""Direct Future Prediction (Dosovitskiy and Koltun, 2017)."""
