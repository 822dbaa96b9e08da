"""Edge and association tables, as people and databases save them."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

from skcr.io import _bulk, _source, read_associations, read_edges, read_matrix, read_table

EDGES = [["TP53", "MDM2", 0.5], ["NA", "7157", 2.25], ["007", "TP53", 1.0]]
BODY = "TP53,MDM2,0.5\nNA,7157,2.25\n007,TP53,1\n"
CLEAN = "gene_a,gene_b,weight\n" + BODY


@pytest.fixture(params=["by row", "by block"])
def save(request, tmp_path, monkeypatch):
    """Write a file. Every test runs through both of the reader's paths."""
    if request.param == "by block":
        monkeypatch.setattr(_bulk, "_SMALL_BYTES", 1)
        monkeypatch.setattr(_bulk, "_BLOCK_BYTES", 20)

    def save(content, name="table.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def rows(table):
    return table.to_numpy().tolist()


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces and decimal commas": BODY.replace(",", " ").replace(".", ","),
    "padding": CLEAN.replace(",", " , "),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "no header": BODY,
    "other names": "Source Node,Partner,Strength\n" + BODY,
    "capitals": "GENE A,GENE B,WEIGHT\n" + BODY,
    "R's names": "V1,V2,V3\n" + BODY,
    "pandas' names": "0,1,2\n" + BODY,
    "titles": "sep=,\nTable S1,,\nExported,2024\n,,\n" + CLEAN,
    "title without a header": "My screen\n\n" + BODY,
    "comments": "# made by hand\n" + CLEAN + "# the end\n",
    "commented header": "# about\n#node1,node2,combined_score\n" + BODY,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "trailing separators": "gene_a,gene_b,weight\n" + BODY.replace("\n", ",,\n"),
    "margin": "".join(f",{line}\n" for line in CLEAN.split()),
    "repeated header": CLEAN.replace("007", "gene_a,gene_b,weight\n007"),
    "floats as identifiers": CLEAN.replace("7157", "7157.0"),
    "other order": "weight,gene_b,gene_a\n0.5,MDM2,TP53\n2.25,7157,NA\n1,TP53,007\n",
    "notes": 'from,to,score,note\nTP53,MDM2,.5,"a,\n# b"\nNA,7157,2.25\n007,TP53,1,5\' end\n',
    "R": '"a" "b" "w"\n"1" "TP53" "MDM2" 0.5\n"2" "NA" "7157" 2.25\n"3" "007" "TP53" 1\n',
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_table_as_people_save_it_gives_the_clean_result(save, text):
    edges = read_edges(save(text))
    assert list(edges) == ["gene_a", "gene_b", "weight"]
    assert rows(edges) == EDGES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CLEAN + "A,B,high\n", "line 5: 'weight' is 'high'"),
        (CLEAN + "A,B\n", "line 5: 'weight' is missing"),
        (CLEAN + "A,B,inf\n", "line 5: 'weight' is missing or infinite"),
        (CLEAN + "A,,1\n", "line 5: 'gene_b' is empty"),
        (CLEAN + "#N/A,B,1\n", "line 5: 'gene_a' is #N/A"),
        (CLEAN + "A,B,0,5\n", "line 5: there are 4 cells"),
        (CLEAN + 'A,B,"1,234"\n', "line 5.*decimals or thousands"),
        (CLEAN + '"A,B,1\nC,D,1\n', "line 5: a quotation mark"),
        (CLEAN + "Total,,3.75\n", "row of totals"),
        ("TP53,X,#DIV/0!\n" + BODY, "line 1: column 3"),
        ("TP53,X,about 1\n" + BODY, "line 1: column 3"),
        ("gene_a,gene_b,weight\nA,B,True\nA,C,True\n", "line 2: 'weight' is 'True'"),
        ("gene_a,gene_b,p_value\n" + BODY, "Cannot tell which columns"),
        ("gene_a,gene_b,x,y\nA,B,1,2\n", "Cannot tell which columns.*'x', 'y'"),
        ("A,0.5,B\nC,0.25,D\n", "holds fractions"),
        ("links,rechts\nTP53,MDM2\n", "could be a header or data"),
        ("TP53,MDM2\n1,2\n3,4\n", "could be a header or data"),
        ("Table S1, edges\nTP53,MDM2\nA,B\nC,D\n", "could be a header or data"),
        (CLEAN.encode("utf-16"), "not utf-8 text"),
        (gzip.compress(CLEAN.encode()), "needs its suffix"),
    ],
)
def test_a_faulty_table_names_the_cause(save, text, message):
    with pytest.raises(ValueError, match=message):
        read_edges(save(text))


def test_a_decimal_comma_after_many_whole_numbers(save):
    assert read_edges(save("A;B;1\n" * 50 + "A;C;0,25\n")).weight.sum() == 50.25


def test_options_settle_what_cannot_be_seen(save):
    text = "links,rechts\nTP53,MDM2\n"
    assert len(read_edges(save(text), header=True)) == 1
    assert len(read_edges(save(text), header=False)) == 2
    assert rows(read_edges(save(CLEAN.encode("utf-16")), encoding="utf-16")) == EDGES
    assert rows(read_edges(save("a|1 b|2\n"), sep=" ")) == [["a|1", "b|2", 1]]
    wide = save("Title\nx,y,z,w\nA,B,C,3\n")
    assert rows(read_edges(wide, columns=["z", "X", 3])) == [["C", "A", 3]]
    with pytest.raises(ValueError, match=r"no columns named 'q'.*'x', 'y', 'z', 'w'"):
        read_edges(wide, columns=["x", "q"])


def test_data_that_look_like_a_header_are_kept(save):
    assert len(read_edges(save("gene1 gene2\ngene2 gene3\n"))) == 2
    assert len(read_edges(save("gene1 gene2\nTP53 MDM2\n"))) == 1
    assert len(read_edges(save("1 2 3\n2 3 1\n3 1 1\n"))) == 3


def test_dates_and_commented_rows_are_pointed_out(save):
    with pytest.warns(UserWarning, match=r"spreadsheet turned into dates \(1-Mar\)"):
        assert len(read_edges(save(CLEAN + "1-Mar,A,1\n"))) == 4
    with pytest.warns(UserWarning, match=r"skipped as comments \(lines 5\)"):
        assert rows(read_edges(save(CLEAN + "#A,B,1\n"))) == EDGES


@pytest.mark.parametrize("odd", ["007", "+7", "-0", "7.10", "1e3", "0", "9" * 30, "X"])
def test_one_odd_identifier_among_integers_keeps_its_text(save, odd):
    edges = read_edges(save("12\t13\n" * 40 + f"12\t{odd}\n"))
    assert rows(edges) == [["12", "13", 1]] * 40 + [["12", odd, 1]]


@pytest.mark.parametrize("digits", [12, 40])
def test_long_identifiers_and_all_digits_survive(tmp_path, digits):
    rng = np.random.default_rng(0)
    names = np.array(["G" * rng.integers(1, 40) + f"é{i}" for i in range(300)])
    table = pd.DataFrame({"gene_a": rng.choice(names, 3000), "gene_b": rng.choice(names, 3000)})
    table.iloc[:100] = "A"  # the first rows give no hint of the later widths
    scale = 10.0 ** rng.integers(-12, 12, 3000) if digits > 12 else 9
    table["weight"] = [round(float(x), digits) for x in (0.1 + rng.random(3000)) * scale]
    table.to_csv(tmp_path / "edges.csv", index=False)
    assert rows(read_edges(tmp_path / "edges.csv")) == rows(table)


@pytest.mark.parametrize(("suffix", "module"), [("GZ", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compression(save, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert rows(read_edges(save(packed, f"edges.csv.{suffix}"))) == EDGES
    with pytest.raises(ValueError, match="damaged"):
        read_edges(save(packed[:-9], f"edges.csv.{suffix}"))


def test_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("edges.sif", "A pp B\n")
    assert rows(read_edges(tmp_path / "a.zip")) == [["A", "B", 1]]
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("README", "")
    with pytest.raises(ValueError, match="holds 2 files"):
        read_edges(tmp_path / "a.zip")


def test_the_size_limit_holds_after_decompression(save, monkeypatch):
    monkeypatch.setattr(_source, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="the most that skcr reads"):
        read_edges(save(gzip.compress(BODY.encode() * 100), "edges.gz"))


def test_excel(tmp_path):
    path, table = tmp_path / "book.xlsx", pd.DataFrame(EDGES, columns=["From", "To", "Weight"])
    table["To"] = ["MDM2", 7157, "TP53"]
    table.to_excel(path, index=False, startrow=2, startcol=1)
    assert rows(read_edges(path)) == EDGES
    with pd.ExcelWriter(path) as book:
        pd.DataFrame(["about"]).to_excel(book, sheet_name="Notes")
        table.to_excel(book, sheet_name="Edges")
    assert rows(read_edges(path, sheet="Edges")) == EDGES
    with pytest.raises(ValueError, match="sheets 'Notes', 'Edges'"):
        read_edges(path)


def test_string(save):
    path = save(
        "protein1 protein2 fusion textmining combined_score\n"
        "9606.P1 9606.P2 0 125 490\n10090.P1 10090.P2 0 56 198\n"
    )
    assert read_edges(path).weight.tolist() == [490, 198]
    assert rows(read_edges(path, organism=9606)) == [["9606.P1", "9606.P2", 490]]
    with pytest.raises(ValueError, match="no edges within organism 1"):
        read_edges(path, organism=1)


def test_biogrid(save):
    both = [f"{{0}} Interactor {end}" for end in "AB"]
    names = [
        x.format(kind) for kind in ("Entrez Gene", "Official Symbol", "Organism ID") for x in both
    ]
    text = "\t".join(["#BioGRID Interaction ID", *names, "Score", "Qualifications"]) + (
        '\n1\t1\t2\tA\tB\t9606\t9606\t-\t"unclosed'
        "\n2\t1\t-\tA\tC\t9606\t9606\t-4.5\t-"
        "\n3\t1\t9\tA\tN\t9606\t2697049\t-\t-\n"
    )
    assert rows(read_edges(save(text), organism=9606)) == [["A", "B", 1], ["A", "C", 1]]
    with pytest.warns(UserWarning, match="1 edges are left out"):
        assert rows(read_edges(save(text), organism=9606, columns=names[:2])) == [["1", "2", 1]]
    with pytest.warns(UserWarning, match="mixes organisms"):
        assert len(read_edges(save(text))) == 3
    with pytest.raises(ValueError, match="genes A would be merged"):
        read_edges(save(text + "4\t7\t8\tA\tZ\t7227\t7227\t-\t-\n"))


def test_sif(save):
    expected = [["A", "B", 1], ["A", "C", 1], ["D", "D", 0]]
    assert rows(read_edges(save("A pp B C\nD\n", "a.sif"))) == expected
    assert rows(read_edges(save("A x\tbinds to\tB y\n", "a.sif"))) == [["A x", "B y", 1]]


@pytest.mark.parametrize(
    "text",
    [
        ",1,2,3\n1,1,0.5,0\n2,0.5,1,0\n3,0,0,1\n",
        "Title\ndisease\t2\t1\t3\n1\t0.5\t1\t0\n2\t1\t0.5\t0\n3\t0\t0\t1\n",
        '"1" "2" "3"\n"1" 1 0.5 0\n"2" 0.5 1 0\n"3" 0 0 1\n',
        ";1;2;3\n1;1\n2;0,5;1\n3;0;0;1\n",
    ],
)
def test_a_square_matrix_gives_edges(save, text):
    assert rows(read_edges(save(text))) == [["1", "2", 0.5], ["3", "3", 0]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "disease\tgene\nD 1\tNA\nD 1\t7157.0\nD 1\t7157\n"),
        ("a.csv", "D 1,NA\nD 1,7157\n"),
        ("a.csv", "Known genes\nGene,Condition\nNA,D 1\n7157,D 1\n"),
        ("a.csv", "geneId,geneSymbol,diseaseId,diseaseName,score\n1,NA,D 1,x,.5\n2,7157,D 1,x,1\n"),
        ("a.gmt", "D 1\t\tNA\t7157\t\nempty\tnothing\n"),
    ],
)
def test_associations(save, name, text):
    pairs = read_associations(save(text, name))
    assert pairs.to_dict("list") == {"disease": ["D 1", "D 1"], "gene": ["NA", "7157"]}


def test_association_weights(save):
    assert rows(read_associations(save("disease,gene,weight\nD,A,1\nD,A,3\n"))) == [["D", "A", 3]]
    path = save("d,g,s,t\nD,A,0.5,x\n")
    assert rows(read_associations(path, columns=["d", "g", "s"])) == [["D", "A", 0.5]]
    with pytest.raises(ValueError, match="Cannot tell which columns"):
        read_associations(path)


def test_read_table(save):
    path = save("People\n;id;age;code;site\n0;007;71,5;01;NA\n1;NA;n/a;02;Ko\u0308ln\n")
    assert rows(read_table(path)) == [
        ["007", "71,5", "01", "NA"],
        ["NA", "n/a", "02", "Ko\u0308ln"],
    ]
    table = read_table(path, numbers=True)
    assert table.to_csv(index=False).split() == ["id,age,code,site", "007,71.5,01,", "NA,,02,Köln"]


@pytest.mark.parametrize(
    ("text", "index", "columns"),
    [
        ("Inf -0.5\n-0.5 Inf\n", [0, 1], [0, 1]),
        ("A title\ninf;-0,5\n-0,5;inf\n", [0, 1], [0, 1]),
        ("L,R\ninf,-.5\n-.5,inf\n", ["L", "R"], ["L", "R"]),
        ("0,1\ninf,-.5\n-.5,inf\n", ["0", "1"], ["0", "1"]),
        ("L,inf,-.5\nR,-.5,inf\n", ["L", "R"], [0, 1]),
        ("gene,a,b\n7157,inf,-.5\n1,-.5,inf\n", ["7157", "1"], ["a", "b"]),
        (
            "#1.2\n2\t2\nName\tAbout\ta\tb\nE1\tX\tinf\t-.5\nE2\tY\t-.5\tinf\n",
            ["E1", "E2"],
            [*"ab"],
        ),
    ],
)
def test_read_matrix(save, text, index, columns):
    matrix = read_matrix(save(text))
    assert rows(matrix) == [[np.inf, -0.5], [-0.5, np.inf]]
    assert (list(matrix.index), list(matrix.columns)) == (index, columns)


def test_read_matrix_with_another_label_column(save):
    matrix = read_matrix(save("Name,Symbol,brain\nE1,NA,1\nE2,B,\nE3,C,2\n"), labels="Symbol")
    assert matrix.fillna(-1).to_dict() == {"brain": {"NA": 1, "B": -1, "C": 2}}


def test_real_formats(shared):
    folder = shared / "data/formats"

    def oracle(name, **options):
        return pd.read_csv(folder / name, dtype=str, keep_default_na=False, **options)

    def ends(name, **options):
        return rows(read_edges(folder / name, **options).iloc[:, :2])

    string = oracle("string_links_full.txt", sep=" ")
    assert rows(read_edges(folder / "string_links_full.txt")) == [
        [a, b, float(w)] for a, b, w in rows(string.iloc[:, [0, 1, -1]])
    ]
    grid = oracle("biogrid.tab3.txt", sep="\t")
    human = grid[(grid.iloc[:, 15:17] == "9606").all(axis=1)]
    assert ends("biogrid.tab3.txt", organism=9606) == rows(human.iloc[:, 7:9])
    assert ends("galFiltered.sif") == rows(oracle("galFiltered.sif", sep="\t", header=None)[[0, 2]])
    name = "ohmnet_cerebellum.edgelist"
    assert ends(name) == rows(oracle(name, sep=r"\s+", header=None))
    curated = oracle("disgenet_curated.tsv", sep="\t")[["diseaseId", "geneSymbol"]]
    assert rows(read_associations(folder / "disgenet_curated.tsv")) == rows(curated)
    sets = [line.split("\t") for line in (folder / "wikipathways.gmt").read_text().splitlines()]
    expected = [[cells[0], gene] for cells in sets for gene in cells[2:]]
    assert rows(read_associations(folder / "wikipathways.gmt")) == expected


@pytest.mark.parametrize("reader", [read_edges, read_associations, read_table, read_matrix])
def test_a_table_pasted_from_markdown(save, reader):
    names = {read_edges: "gene_a,gene_b", read_associations: "disease,gene"}.get(reader, "gene,x")
    clean = reader(save(f"{names}\nA,1\nB,2\n"))
    assert len(clean) == 2
    assert reader(save(f"```csv\n{names}\nA,1\nB,2\n```\n")).equals(clean)
    bars = f"| {names.replace(',', ' | ')} |\n|---|--:|\n| A | 1 |\n| B | 2 |\n"
    assert reader(save(bars)).equals(clean)


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (read_table, "id,age\n,years\na,1\nb,2\n", "line 2.*row of units"),
        (read_table, "id,age,mass\ncode,years,kg\na,1,2\nb,2,3\n", "line 2.*row of units"),
        (read_table, "id,age\na,1\nb,2\nSource: our clinic,\n", "line 4.*footnote"),
        (read_matrix, "gene,x,y\nA,1,2\nB,2,3\nSource: GTEx\n", "line 4.*footnote"),
        (read_table, "7157\tTP53\n4137\tMAPT\n", "header or data"),
        (read_table, "TP53\tENSG0141\nMAPT\tENSG0186\n", "header or data"),
        (read_matrix, ",5,9\n5,,3\n9,3,\n", "empty diagonal"),
    ],
)
def test_rows_that_may_not_be_data_are_refused(save, reader, text, message):
    with pytest.raises(ValueError, match=message):
        reader(save(text))


def test_read_table_keeps_every_row_of_data(save):
    path = save("1\tA1BG\n2\tA2M\n")
    assert rows(read_table(path, header=False)) == [["1", "A1BG"], ["2", "A2M"]]
    assert list(read_table(path, header=True)) == ["1", "A1BG"]
    assert len(read_table(save("id,age\na,unknown\nb,2\nc\n"))) == 3
    assert list(read_table(save("id,2019,2020\na,1,2\n"))) == ["id", "2019", "2020"]


@pytest.mark.parametrize("blank", ["NaN", "Inf", "NA"])
def test_counts_around_a_blank_diagonal_are_not_labels(save, blank):
    matrix = read_matrix(save(f"{blank},5,7\n5,{blank},3\n7,3,{blank}\n")).to_numpy()
    assert matrix[np.triu_indices(3, 1)].tolist() == [5, 7, 3]


def test_counts_under_pandas_column_numbers_are_not_labels(save):
    counts = [[0, 1, 2], [1, 0, 3], [2, 3, 0]]
    assert rows(read_matrix(save(pd.DataFrame(counts).to_csv(index=False)))) == counts


@pytest.mark.parametrize("header", ["gene,10,20,30", "Gene ID,0.5,1,2", "tag,7,8,9", ",0.5,1,2"])
def test_samples_named_by_numbers_are_not_a_gene(save, header):
    matrix = read_matrix(save(f"{header}\nA,1.5,2,3\nB,2,3.5,4\n"))
    assert (list(matrix.index), list(matrix)) == (["A", "B"], header.split(",")[1:])


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (read_table, "ataxia,brain\nanaemia,blood\n", "header or data"),
        (read_table, "Alzheimer disease,brain\nanaemia,blood\n", "header or data"),
        (read_table, "TP53,MDM2,0.5\n672,7157,2\n", "header or data"),
        (read_table, "gout,joint\n" + "ataxia,brain\n" * 12, "header or data"),
        (read_table, "Disease A,brain\nDisease B,blood\n", "header or data"),
        (read_table, "age\tsex\ns1\t71\tF\ns2\t64\tM\n", "line 1: this row has one cell fewer"),
        (read_edges, "Alzheimer disease,Pick disease\nataxia,dystonia\n", "header or data"),
        (read_edges, "TP53\nMDM2,ATM\nATM,CHEK2\n", "line 1: column 2 is empty"),
        (read_associations, "ataxia,\nataxia,ATM\ngout,APP\n", "line 1: column 2 is empty"),
        (read_matrix, "A,0.5,n.d.\nB,0.2,0.1\n", "line 1: a cell is 'n.d.'"),
    ],
)
def test_a_first_row_of_data_is_never_lost(save, reader, text, message):
    with pytest.raises(ValueError, match=message):
        reader(save(text))


@pytest.mark.parametrize(
    "header", ["disease,tissue", "Gene stable ID,x", "x,hpo_name", "geneSymbol,x", "ENTREZID,x"]
)
def test_a_usual_name_marks_a_header(save, header):
    assert list(read_table(save(f"{header}\nataxia,brain\ngout,joint\n"))) == header.split(",")


def test_without_a_header_every_row_is_data(save):
    table = read_table(save("ataxia,\ngout,joint\nstroke,brain\n"), header=False)
    assert table["column 1"].tolist() == ["ataxia", "gout", "stroke"]


@pytest.mark.parametrize(
    "text",
    [
        "A,1.5\nB,2.5,1,2,3\nC,2.5,1,2,3\n",
        "A,x,chr1,1.5,2\nB,y,chr2,2.5,3\nC,z,chr2,2.5,3\n",
        '"A";1,5;NA;\n"B";2,5;;1\n"C";2,5;3;1\n',
    ],
)
def test_a_matrix_without_a_header_keeps_its_first_row(save, text):
    assert read_matrix(save(text))[0].to_dict() == {"A": 1.5, "B": 2.5, "C": 2.5}


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("Geneid Chr Start End Strand Length", "chr1 11869 14409 + 1735"),
        ("Geneid Chr Start End Strand Length", "1;1 11869;12613 12227;12721 -;- 1735"),
        ("Hugo_Symbol Entrez_Gene_Id", "7157"),
    ],
)
def test_numbers_that_describe_genes_are_not_samples(save, names, cells):
    text = f"{names} a.bam b.bam\nA {cells} 0 5\nB {cells} 7 2\n".replace(" ", "\t")
    with pytest.warns(UserWarning, match=f"{names.split()[-1]} describe genes"):
        matrix = read_matrix(save("# Program:featureCounts\n" + text))
    assert matrix.to_dict() == {"a.bam": {"A": 0, "B": 7}, "b.bam": {"A": 5, "B": 2}}


def test_identifiers_that_share_a_hash_stay_apart(save, monkeypatch):
    monkeypatch.setattr(_bulk, "_MIXER", 0)
    text = "first_long_name,second_long_name,1\n" * 200
    assert rows(read_edges(save(text))) == [["first_long_name", "second_long_name", 1]] * 200


def test_points_that_may_mark_thousands_are_pointed_out(save):
    with pytest.warns(UserWarning, match="'volume'.*mark thousands") as caught:
        read_table(save("id;volume;time\na;950;498\nb;1.020;512.345\n"), numbers=True)
    assert len(caught) == 1
