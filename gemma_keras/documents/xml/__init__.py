"""The formats that are XML. Tools give them many suffixes, so they are told apart by the root element."""
