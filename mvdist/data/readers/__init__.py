"""Users' files as views. `files.open_files` takes each view through these steps:

1. `paths` and `options` turn what the user gave into a location and a `Request`.
2. `folders` lists the files there.
3. `formats` opens each file as a `Table`. The text formats and Excel share `text` for that.
4. `view_reader` reads the tables into one `SourceView`, and `images` does so for image files.
   `side_files` adds the ids, labels and groups that are in files of their own.
5. `join` pairs the views' rows.

Steps 3 to 5 apply the `rules`, which know no format. The rule for codes such as -999 also holds for
frames in memory, and is in `mvdist.data.missing_codes`.
"""
