"""What a dashboard works out while its user waits. None of it knows of Streamlit."""
