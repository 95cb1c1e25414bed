"""Opening the ONNX files that other libraries export."""
